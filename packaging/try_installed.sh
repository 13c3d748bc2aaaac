#!/usr/bin/env bash
# Run every command and the window of an installed Layerscope, far from the checkout.
# Usage: try_installed.sh PATH/TO/layerscope. The window needs xvfb and xdotool.
set -euo pipefail
program=$(realpath -s "${1:?Usage: try_installed.sh PATH/TO/layerscope}")
source=$(realpath "$(dirname "$0")/..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export LAYERSCOPE_CACHE=$work/cache LAYERSCOPE_SETTINGS=$work/settings HF_HUB_OFFLINE=1
unset DISPLAY WAYLAND_DISPLAY QT_QPA_PLATFORM PYTHONPATH

# One input for each library that is imported only when its kind of file turns up.
cp "$source/engine/examples/shapes/shapes-1.jpg" photo.jpg
cp "$source/tests/engine/vision/red-corner-rotated.heic" phone.heic
cp "$source/tests/packaging/four-classes.tflite" .  # A convolution with seeded weights.
cat photo.jpg photo.jpg > clip.avi  # Motion JPEG.
echo "names: [disc, block, wedge, spark]" > labels.yaml

fail() {
    cat log
    echo "$1"
    exit 1
}

# try TEXT ARGUMENTS: the command succeeds and prints TEXT.
try() {
    echo "layerscope ${*:2}"
    "$program" "${@:2}" > log 2>&1 || fail "It ended with status $?."
    grep -q -- "$1" log || fail "It did not print '$1'."
}

try "passed the self-test" doctor
# If pyopencl cannot be loaded, everything still works, but more slowly, in a child process.
try "Device" run shapes ones --verbose
! grep -q "runs in a child process" log || fail "pyopencl does not run the network."
try "GFLOP/s" devices --measure --device cpu
try "FLOP" summary shapes
try '"label": "spark"' run shapes photo.jpg phone.heic clip.avi --labels labels.yaml --json \
    --annotated out
try "distinct" run shapes clip.avi --tile 640 --track --video clip.mp4
try "Saved" graph shapes shapes.svg
mkdir set && cp photo.jpg set && echo "0 0.5 0.5 0.2 0.2" > set/photo.txt
try "mAP50" evaluate shapes set
try "best.toml" optimize shapes photo.jpg best --seconds 1
try "GFLOP/s" benchmark --seconds 1
try "ms" profile shapes --runs 3 --baseline --trace trace.json \
    --report a.json --report a.html --chart layers=a.png --chart roofline=a.svg
try "ms" compare a.json a.json
try . verify shapes
try . tune shapes --seconds 2
try . export shapes shapes.onnx
try "triangle" run shapes.onnx photo.jpg
try "Size: " quantize shapes int8.onnx photo.jpg
try "triangle" run int8.onnx photo.jpg --host local
try "disc" run four-classes.tflite photo.jpg --labels labels.yaml
try "builds it" export shapes net --format c
try . run edges photo.jpg --pictures out
try "edges.clbin" precompile edges out
ls out/{photo.annotated.jpg,clip_000001.annotated.jpg,photo.filtered.png,edges.clbin} > /dev/null

# The title names the model once that is loaded. A window that dies is not waited for.
window() {
    "$1" shapes > log 2>&1 &
    until xdotool search --onlyvisible --name ".+Layerscope" > /dev/null; do
        kill -0 $! 2> /dev/null || return 1
        ((SECONDS < 120)) || { kill -KILL $!; return 1; }
        sleep 0.5
    done
    sleep 5
    kill $! && wait $! && ! grep -q Traceback log
}
echo "layerscope shapes"
# Without -noreset, Xvfb restarts as each xdotool leaves, and refuses the window meanwhile.
xvfb-run -a -s "-screen 0 1280x1024x24 -noreset" bash -c "$(declare -f window); window ${program@Q}" ||
    fail "The window did not open, stay open and close cleanly."
echo "Every command works, and the window opens."
