#!/usr/bin/env bash
# Ranks on an emulated ARM processor must equal those on this one. Needs qemu-user and micromamba.
set -euo pipefail
arm="$PWD/.cache/arm"
if [[ ! -d $arm/site ]]; then
  micromamba create --yes --quiet --prefix "$arm" --platform linux-aarch64 --override-channels --channel conda-forge \
    python=3.14 sysroot_linux-aarch64=2.28 libstdcxx
  python -m pip install --quiet --no-compile --only-binary :all: --python-version 3.14 --target "$arm/site" \
    --platform=manylinux_2_{17,24,26,27,28}_aarch64 .
fi
here=$(python -m tests.machines.ranks)
there=$(PYTHONPATH="$PWD:$arm/site" qemu-aarch64 -cpu neoverse-n1 -L "$arm/aarch64-conda-linux-gnu/sysroot" \
  -E LD_LIBRARY_PATH="$arm/lib" "$arm/bin/python3.14" -m tests.machines.ranks)
diff <(echo "$here") <(echo "$there")
echo "Equal on ARM:"$'\n'"$here"
