// A shared AddressSanitizer aborts unless it is a program's first library, lest an earlier one replace
// malloc. We replace nothing of its own. It asks this function for its defaults, so the environment can stay.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the name is the sanitizer's.
extern "C" [[gnu::visibility("default"), gnu::no_sanitize_address]] const char* __asan_default_options() {
  return "verify_asan_link_order=0";
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
