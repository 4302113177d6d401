# The main job. Keys are the flags of `danetune tune`, with underscores: see docs/reference/settings.md.
# A key about a table may also stand at the top, as the default for every table.

budget: 2m # for the whole job, shared among its tables

# These three come inside scikit-learn. Put your own here: a path, or an s3:// URI.
tables:
  - table: sklearn:breast_cancer
    target: target
  - table: sklearn:digits
    target: target
    task: multiclass
  - table: sklearn:diabetes
    target: target
