#include "cli/render/findings_text.hpp"

#include "cli/render/output.hpp"

namespace copyplan::cli {

std::string findings_text(const trace::Analysis& analysis) {
  std::string text = wrapped("", analysis.summary);
  for (const trace::Finding& finding : analysis.findings) text += wrapped(finding.where + ": ", finding.what);
  for (const std::string& note : analysis.notes) text += wrapped("", note);
  return text;
}

}  // namespace copyplan::cli
