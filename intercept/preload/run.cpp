// All that libcopyplan-run has beyond libcopyplan-record. Whichever of the two comes first does the work of
// both, and reroutes if it finds this symbol.
extern "C" {
[[gnu::visibility("default")]] char copyplan_run_is_preloaded = 1;
}
