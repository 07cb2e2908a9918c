"""tea-tasting's analysis of two arms, as JSON. Runs in the peer's environment."""

import json
import sys

import pyarrow.parquet
import tea_tasting as tt

if __name__ == "__main__":
    users = pyarrow.parquet.read_table(sys.argv[1])
    metrics = {
        name: tt.Mean("outcome", covariate, use_t=False)
        for name, covariate in (("plain", None), ("CUPED", "earlier"))
    }
    found = tt.Experiment(metrics | {"split": tt.SampleRatio()}, variant="arm").analyze(users, control=0)
    print(json.dumps({name: result._asdict() for name, result in found.items()}))
