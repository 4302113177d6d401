# The protocol behind Table 2 of Chen et al. (2022). docs/figures/paper.md says where it departs from theirs.
#
#   ray job submit --working-dir . -- jobs/tune_all.py --config jobs/paper.yaml --data FOLDER
#
# In full it needs GPUs for days. paper_small.yaml scales it down to minutes on two cores.

preset: paper
families: [danet, xgboost, catboost, gcforest, netdnf, tabnet, node, fcnn, fcnn_l1]
fixed:
  danet:
    DANet-20: {depth: 20}
    DANet-32: {depth: 32}
  gcforest:
    gcforest: {}
trials_per_family: 50
asha: false
seeds: 5

data: ~/danetune/data
optional: true
# Enough for Microsoft's validation file, and for a fifth of any other table's training rows.
max_valid_rows: 250000

tables:
  - name: Forest
    source: https://archive.ics.uci.edu/ml/machine-learning-databases/covtype/covtype.data.gz
    table: covtype.data.gz
    header: none
    target: column_55
    task: multiclass
    metric: accuracy
    holdout: 0.2
    set: {danet.epochs: 5000, danet.shortcut_dropout: 0, danet.head_dropout: 0}

  - name: Cardio
    source: https://www.kaggle.com/sulianova/cardiovascular-disease-dataset
    table: cardio_train.csv
    target: cardio
    ignore: id
    metric: accuracy
    holdout: 0.2

  - name: Epsilon
    source: https://www.csie.ntu.edu.tw/~cjlin/libsvmtools/datasets/binary.html#epsilon
    table: epsilon_normalized.bz2
    test: epsilon_normalized.t.bz2
    target: label
    metric: accuracy
    set: {danet.scaling: standard}

  # The NODE paper's sample of KDD Cup 2012, track 2, with its split. The first column is an index.
  - name: Click
    source: https://www.dropbox.com/s/w43ylgrl331svqc/click.csv?dl=1
    table: click.csv
    target: target
    ignore: column_1
    categorical:
      [url_hash, ad_id, advertiser_id, query_id, keyword_id, title_id, description_id, user_id]
    metric: accuracy
    holdout_last: 100000

  # The first fold of MSLR-WEB10K. The paper regresses on relevance, here and for Yahoo.
  - name: Microsoft
    source: https://www.microsoft.com/en-us/research/project/mslr/
    table: Fold1/train.txt
    valid: Fold1/vali.txt
    test: Fold1/test.txt
    target: label
    group: qid
    task: regression
    metric: mse

  - name: YearPrediction
    source: https://archive.ics.uci.edu/ml/machine-learning-databases/00203/YearPredictionMSD.txt.zip
    table: YearPredictionMSD.txt.zip
    header: none
    target: column_1
    task: regression
    metric: mse
    holdout_last: 51630

  # Set 1 of the Learning to Rank Challenge, which Webscope lists as C14.
  - name: Yahoo
    source: https://webscope.sandbox.yahoo.com/catalog.php?datatype=c
    table: set1.train.txt
    valid: set1.valid.txt
    test: set1.test.txt
    target: label
    group: qid
    task: regression
    metric: mse
