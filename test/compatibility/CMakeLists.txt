copyplan_pytest(compatibility WHEEL)
