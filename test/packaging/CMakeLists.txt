copyplan_pytest(packaging)
