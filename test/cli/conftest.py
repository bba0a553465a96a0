pytest_plugins = ["program_fixtures"]
