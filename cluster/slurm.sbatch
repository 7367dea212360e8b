#!/bin/bash
# Run one langview command on a Ray cluster made of a SLURM allocation. With the environment active:
#   sbatch cluster/slurm.sbatch label /shared/work --config gpu
# Options on sbatch's command line replace these. A job that is requeued goes on where it stopped.
#SBATCH --job-name=langview
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=32
#SBATCH --gpus-per-node=3
#SBATCH --mem=192G
#SBATCH --time=24:00:00
#SBATCH --requeue
set -euo pipefail

mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
# Nodes may be shared, so each job has ports and a folder of its own. Ray's sockets need a short path.
port=$((20000 + SLURM_JOB_ID % 5000 * 2))
folder=$(mktemp -d /tmp/lv-XXXXXX)
steps=()
# Ends this job's processes alone: `ray stop` would end your other jobs on these nodes too.
trap 'kill "${steps[@]}" 2>/dev/null || true; wait; rm -rf "$folder"' EXIT

RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled://
# Ray's head asks cloud metadata addresses where it runs, unless it finds this file in its home.
# So it gets a home of its own, and these keep its workers to your models and keys.
echo '{}' >"$folder/ray_bootstrap_config.yaml"
export XDG_CACHE_HOME=${XDG_CACHE_HOME:-$HOME/.cache} AWS_CONFIG_FILE=${AWS_CONFIG_FILE:-$HOME/.aws/config}
export AWS_SHARED_CREDENTIALS_FILE=${AWS_SHARED_CREDENTIALS_FILE:-$HOME/.aws/credentials}

# Left to itself, Ray would count the whole machine and not the allocation.
read -r cpus gpus memory < <(python -c 'from langview.runtime.hardware import this_machine; m = this_machine(); print(m.cpus, m.gpus, m.memory_bytes)')
start=(ray start --block --num-cpus="$cpus" --num-gpus="$gpus" --memory=$((memory * 4 / 5))
    --object-store-memory=$((memory / 5)) --min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0)

# This script runs on the first node.
HOME=$folder RAY_TMPDIR=$folder "${start[@]}" --head --port="$port" --ray-client-server-port=$((port + 1)) \
    --include-dashboard=false &
steps+=($!)
export RAY_ADDRESS=${nodes[0]}:$port
for node in "${nodes[@]:1}"; do
    srun --nodes=1 --ntasks=1 --nodelist="$node" --cpus-per-task="$cpus" "${start[@]}" --address="$RAY_ADDRESS" &
    steps+=($!)
done

# The work is shared out among the nodes that are there when it begins.
timeout 600 python - "${#nodes[@]}" <<'PYTHON'
import sys, time, ray

ray.init(logging_level="error")
while sum(node["Alive"] for node in ray.nodes()) < int(sys.argv[1]):
    time.sleep(1)
PYTHON

# An allocation cannot grow, so a job waits only as long as one model needs to leave its GPU to the next.
export LANGVIEW_CLUSTER_PATIENCE_SECONDS=${LANGVIEW_CLUSTER_PATIENCE_SECONDS:-120}
python -m langview "$@"
