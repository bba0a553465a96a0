# Sanitizers have nothing to find in printed text, and would take long over it.
if(COPYPLAN_SANITIZE)
  return()
endif()

# Every recipe that --explain can print is written into one program for each API, and run.
add_executable(write_recipes write_recipes.cpp)
target_link_libraries(write_recipes PRIVATE copyplan_explain)
target_compile_options(write_recipes PRIVATE -O0)

add_library(recipe_runner STATIC run_recipes.cpp)
target_include_directories(recipe_runner PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(recipe_runner PUBLIC copyplan::client)

# The recipes leave out all error handling.
set(recipe_flags -O0 -Wno-unused-result)

function(copyplan_recipe_program name api)
  add_custom_command(OUTPUT ${api}_recipes.cpp DEPENDS write_recipes COMMAND write_recipes ${api} ${api}_recipes.cpp)
  set_source_files_properties(${api}_recipes.cpp PROPERTIES COMPILE_OPTIONS "${recipe_flags}")
  add_executable(${name} ${api}_recipes.cpp ${api}_rig.cpp ${ARGN})
  target_link_libraries(${name} PRIVATE recipe_runner)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 300)
endfunction()

find_package(OpenCL REQUIRED)
copyplan_recipe_program(recipes_opencl opencl)
target_link_libraries(recipes_opencl PRIVATE OpenCL::OpenCL)

# The recipes have the signatures of CUDA 13.
if(NOT COPYPLAN_HAS_CUDA OR COPYPLAN_CUDA_MAJOR LESS 13)
  return()
endif()

copyplan_recipe_program(recipes_simulated cuda simulated_runtime.cpp)
target_link_libraries(recipes_simulated PRIVATE simulated_cuda)
copyplan_use_simulated_cuda(recipes_simulated)

# The same text through nvcc, with the real runtime and a real kernel.
add_custom_command(OUTPUT cuda_recipes.o DEPENDS recipes_simulated cuda_rig.hpp rig.hpp
  COMMAND ${COPYPLAN_NVCC} -x cu -std=c++20 -c -w -Xcompiler -fPIC -ccbin ${CMAKE_CXX_COMPILER}
          -I${CMAKE_CURRENT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/client/include
          cuda_recipes.cpp -o cuda_recipes.o)
find_library(COPYPLAN_CUDART cudart_static HINTS ${COPYPLAN_CUDA_INCLUDE}/../lib64 ${COPYPLAN_CUDA_INCLUDE}/../lib)
add_executable(recipes_cuda cuda_recipes.o cuda_rig.cpp)
target_include_directories(recipes_cuda SYSTEM PRIVATE ${COPYPLAN_CUDA_INCLUDE})
target_link_libraries(recipes_cuda PRIVATE recipe_runner ${COPYPLAN_CUDART} Threads::Threads ${CMAKE_DL_LIBS} rt)
add_test(NAME recipes_cuda COMMAND recipes_cuda)
set_tests_properties(recipes_cuda PROPERTIES TIMEOUT 300 SKIP_RETURN_CODE 77)
