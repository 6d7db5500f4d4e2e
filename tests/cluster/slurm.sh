#!/usr/bin/env bash
# slurm.sh [WEFT]: as root, submits launch/slurm.sbatch to a one-node Slurm that lives in hosts.sh's namespaces, stops
# the job by SIGUSR1 and by scancel, and resumes it on other numbers of ranks.
set -euo pipefail
self=$(realpath "$0")
WEFT=$(realpath "${1:-build/weft}")
export WEFT
cd "$(dirname "$self")/../.."

if [[ ${2:-} != --inside ]]; then
    source launch/packages.sh
    install_missing slurmctld slurmd slurm-client munge libpmix-dev iproute2
    exec tests/cluster/hosts.sh timeout 300 "$self" "$WEFT" --inside
fi

folder=/run/trial
mkdir -p $folder/{state,spool} /run/munge
export SLURM_CONF=$folder/slurm.conf
cat >"$SLURM_CONF" <<END
ClusterName=trial
SlurmctldHost=alder
SlurmUser=root
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldLogFile=$folder/controller.log
SlurmdLogFile=$folder/node.log
ProctrackType=proctrack/linuxproc
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
NodeName=alder CPUs=4
PartitionName=all Nodes=alder Default=YES State=UP
END
mungekey --keyfile=$folder/key
munged --force --key-file=$folder/key --log-file=$folder/munge.log --seed-file=$folder/seed
slurmctld
slurmd
trap 'tail -n 20 $folder/*.log' ERR

# submit RANKS STEPS
submit() {
    job=$(sbatch --parsable --nodes=1 --ntasks-per-node="$1" --cpus-per-task=1 --output=$folder/job.log \
        launch/slurm.sbatch tests/command/stored_run/job.yaml --set train.output=$folder/run --set "train.steps=$2")
}

await_end() {
    while [[ -n $(squeue --noheader --jobs="$job") ]]; do sleep 0.2; done
}

rows() {
    if [[ -e $folder/run/metrics.jsonl ]]; then wc -l <$folder/run/metrics.jsonl; else echo 0; fi
}

# interrupt RANKS [SCANCEL'S OPTION...]
interrupt() {
    local before
    before=$(rows)
    submit "$1" 100000000
    while (($(rows) < before + 100)); do sleep 0.1; done
    scancel "${@:2}" "$job"
    await_end
    grep "stopped after step $(rows) " $folder/job.log
}

interrupt 2 --signal=USR1
interrupt 3
steps=$(($(rows) + 10))
submit 4 $steps
await_end
grep "resuming from the checkpoint of step $((steps - 10)) " $folder/job.log
scontrol show job "$job" | grep -o 'JobState=COMPLETED'
(($(grep -c '"loss"' $folder/run/metrics.jsonl) == steps))
cat $folder/job.log
