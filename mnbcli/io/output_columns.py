"""Names of the columns that mnbcli writes and recognizes when its output is read back."""

# The first two columns of a count table from `vectorize`.
COUNT_TABLE_ID_COLUMN = "_id"
COUNT_TABLE_LABEL_COLUMN = "_label"
# The columns that an annotated copy adds.
PREDICTION_COLUMNS = ("mnb_label", "mnb_confidence", "mnb_status", "mnb_first", "mnb_second")
MODEL_ID_COLUMN = "mnb_model"
AUDIT_COLUMNS = ("mnb_suggested", "mnb_chance")
# The header of the active-learning queries from `label --next`.
QUERY_COLUMNS = ("id", "first", "second", "text", "label")
