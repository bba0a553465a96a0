copyplan_pytest(client_python_quick WHEEL test_arrays.py)
copyplan_pytest(client_python WHEEL --ignore=test_arrays.py)
copyplan_pytest(client_python_simulated WHEEL SIMULATED
  test_safety.py test_interrupts.py test_stress.py test_simulated.py test_tensors.py)
