copyplan_pytest(importers)
