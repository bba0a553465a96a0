/* Asks how to upload a size, such as "15MB", and then how the answer changes with the size. */
#include <copyplan.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static void check(copyplan_status status) {
  if (status == COPYPLAN_OK) return;
  fprintf(stderr, "%s\n", copyplan_last_error());
  exit((int)status);
}

int main(int argc, char** argv) {
  copyplan_request request = {.struct_size = sizeof request, .direction = COPYPLAN_H2D};
  check(copyplan_parse_size(argc > 1 ? argv[1] : "15MB", NULL, &request.bytes));

  copyplan_plan* plan = NULL;
  copyplan_candidate best = {.struct_size = sizeof best};
  check(copyplan_plan_create(NULL, &request, &plan));
  check(copyplan_plan_candidate(plan, 0, &best));
  printf("%" PRIu64 " bytes: %s, %.3g ms\n", request.bytes, best.strategy, best.seconds * 1e3);
  copyplan_plan_free(plan);

  copyplan_question* question = NULL;
  copyplan_answer answer = {.struct_size = sizeof answer};
  check(copyplan_question_create(NULL, &request, &question));
  for (uint64_t bytes = 1; bytes <= 1000000000; bytes *= 1000) {
    check(copyplan_question_ask(question, bytes, &answer));
    printf("%" PRIu64 " bytes: %s\n", bytes, answer.strategy);
  }
  copyplan_question_free(question);
  return 0;
}
