"""Reading any data file as a table. No stage knows of those after it, and none knows a task.

bytes (`files`) -> text (`decoding`) -> rows (`rows`, a module for each format) -> plain columns
(`groups`, `tools`, `intents`, `inline`, `slots`) -> which is which (`columns`)
"""
