copyplan_pytest(moving WHEEL)
copyplan_pytest(moving_simulated WHEEL SIMULATED test_to.py test_modules.py test_streams.py test_shared_memory.py
  test_loop_of_to.py test_casts.py)
