"""From a path to a `Table` of Arrow batches, whatever the format. It knows no ratings."""
