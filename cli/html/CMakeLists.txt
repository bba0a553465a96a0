# The page's content security policy admits its style and script by their hashes.
file(READ assets/chart.css chart_style)
file(READ assets/page.css page_style)
file(READ assets/trace.css trace_style)
file(READ assets/page.js page_script)
string(PREPEND page_style "${chart_style}")
string(APPEND page_style "${trace_style}")
string(SHA256 page_style_hash "${page_style}")
string(SHA256 page_script_hash "${page_script}")
configure_file(assets/assets.cpp.in assets.cpp @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS assets/chart.css assets/page.css assets/page.js
                                                               assets/trace.css)

copyplan_library(html
  SOURCES canvas.cpp curve_chart.cpp history_chart.cpp page.cpp
          size_curves.cpp trace_page.cpp trace_points.cpp trace_timeline.cpp winner_map.cpp
          ${CMAKE_CURRENT_BINARY_DIR}/assets.cpp
  PUBLIC copyplan_answers copyplan_health copyplan_trace)
# Nothing here is hot.
target_compile_options(copyplan_html PRIVATE -O1)
