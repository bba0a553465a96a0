# In those programs, so that the sanitizers and the simulated driver run them too.
target_sources(test_client PRIVATE file_calls_test.cpp)
target_sources(test_transfer PRIVATE file_ways_test.cpp)

copyplan_pytest(files_python WHEEL --ignore=test_replacing.py --ignore=test_access.py)
# Apart, because they fork often, which is slow once PyTorch has been imported.
copyplan_pytest(files_python_replacing WHEEL test_replacing.py test_access.py)
copyplan_pytest(files_python_simulated WHEEL SIMULATED test_round_trips.py test_mishaps.py)
