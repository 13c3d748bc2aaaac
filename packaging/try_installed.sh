#!/usr/bin/env bash
# Run every command and the window of an installed Layerscope, far from the checkout.
# Usage: try_installed.sh PATH/TO/layerscope. The window needs xvfb and xdotool.
set -euo pipefail
program=$(realpath -s "$1")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export LAYERSCOPE_CACHE=$work/cache LAYERSCOPE_SETTINGS=$work/settings HF_HUB_OFFLINE=1
unset DISPLAY WAYLAND_DISPLAY QT_QPA_PLATFORM PYTHONPATH

# try TEXT ARGUMENTS: the command succeeds and prints TEXT.
try() {
    echo "layerscope ${*:2}"
    "$program" "${@:2}" > log 2>&1 && grep -q -- "$1" log || { cat log; exit 1; }
}

try "passed the self-test" doctor
try "GFLOP/s" devices --measure --device cpu
try "FLOP" summary shapes
try '"detections"' run shapes ones --json
try "ms" profile shapes --runs 3 --baseline --trace trace.json \
    --report a.json --report a.html --chart layers=a.png --chart roofline=a.svg
try "ms" compare a.json a.json
try . verify shapes
try . tune shapes --seconds 2
try . export shapes shapes.onnx
try '"outputs"' run shapes.onnx ones --json --head raw

echo "layerscope shapes"
xvfb-run -a bash -c '
    "$0" shapes > log 2>&1 &
    timeout 120 xdotool search --sync --onlyvisible --name ".+Layerscope" && sleep 5
    opened=$?
    kill $! && [ $opened = 0 ] && ! grep -q Traceback log' "$program" > /dev/null || { cat log; exit 1; }
echo "Every command works, and the window opens."
