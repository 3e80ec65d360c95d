#!/bin/sh
# Fits the default weights in src/score/weights, and writes held-out figures, ablations and a chart to OUT.
# Usage, from the repository's root, with ORT_DYLIB_PATH set:
#   examples/eval/fit.sh SUITES MODEL OUT [SCORER...]
# EVAL may name a built `eval` to run in place of cargo.
set -eu
suites=$1 model=$2 out=$3
shift 3
[ $# -gt 0 ] || set -- tfidf embedding hybrid

run() {
    ${EVAL:-cargo run -q --release --features eval,load-dynamic --example eval --} \
        "$@" --json --scorer "$scorer" --model "$model" --vectors "$out/vectors.bin"
}

# These conversations use workday's catalogue.
mkdir -p "$out/errands"
cat examples/data/errands/tasks.jsonl >"$out/errands/tasks.jsonl"
cat "$suites/workday/tools.json" >"$out/errands/tools.json"

for scorer; do
    run calibrate "$suites/workday" "$out/errands" examples/data/household \
        "$suites/bfcl-multi-turn" "$suites/restbench" "$suites/livemcpbench" "$suites/metatool" \
        --weights 4,4,2 --signatures=false --miss-cost 1000,2000,4000,5500,7000,10000,15000,25000 \
        --out "src/score/weights/$scorer.json" >"$out/$scorer.json"
done
for scorer; do
    run ablate "$suites/workday" "$out/errands" examples/data/household --weights 4,4,2 >"$out/ablation-$scorer.json"
done
scorer=tfidf
run replay "$suites/workday" --signatures=false >"$out/baselines.json"
run chart "$out/tfidf.json" "$out/embedding.json" "$out/hybrid.json" --baselines "$out/baselines.json" >"$out/readiness.svg"
