#!/usr/bin/env bash
# Ranks on an emulated ARM processor must equal those on this one. Needs qemu-user and micromamba.
set -euo pipefail
version=$(<.python-version)
arm="$PWD/.cache/arm-$version"
if [[ ! -d $arm/site ]]; then
  micromamba create --yes --quiet --prefix "$arm" --platform linux-aarch64 --override-channels --channel conda-forge \
    "python=$version" sysroot_linux-aarch64=2.28 libstdcxx
  python -m pip install --quiet --no-compile --only-binary :all: --python-version "$version" --target "$arm/site" \
    --platform=manylinux_2_{17,24,26,27,28}_aarch64 .
fi
here=$(python -m tests.machines.ranks)
there=$(PYTHONPATH="$PWD:$arm/site" qemu-aarch64 -cpu neoverse-n1 -L "$arm/aarch64-conda-linux-gnu/sysroot" \
  -E LD_LIBRARY_PATH="$arm/lib" "$arm/bin/python$version" -m tests.machines.ranks)
diff <(echo "$here") <(echo "$there")
echo "Equal on ARM:"$'\n'"$here"
