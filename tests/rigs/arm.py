"""Debian's Python for 64-bit Arm, run by QEMU as a Cortex-A53."""

import os
import subprocess
import sys

CORE = "processor\t: {}\nFeatures\t: fp asimd evtstrm crc32 cpuid\nCPU implementer\t: 0x41\nCPU architecture: 8\nCPU variant\t: 0x0\nCPU part\t: 0xd03\nCPU revision\t: 4\n\n"  # noqa: E501
PLATFORMS = [
    "manylinux2014_aarch64",
    *(f"manylinux_2_{minor}_aarch64" for minor in (17, 24, 26, 27, 28, 34)),
]


def _run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]


def arm_root(folder):
    """Unpack Python and its libraries for arm64, leaving this machine's packages alone."""
    root = folder / "root"
    if not (root / "proc" / "cpuinfo").exists():
        for part in ("lists/partial", "cache/archives/partial", "root/proc"):
            (folder / part).mkdir(parents=True, exist_ok=True)
        (folder / "status").touch()
        settings = {
            "Dir::State::Lists": folder / "lists",
            "Dir::State::status": folder / "status",
            "Dir::Cache": folder / "cache",
            "APT::Architecture": "arm64",
            "APT::Architectures": "arm64",
        }
        apt = ["apt-get", "-qq", *(f"-o{key}={value}" for key, value in settings.items())]
        _run(*apt, "update")
        _run(
            *apt,
            "install",
            "-y",
            "--download-only",
            "--no-install-recommends",
            "python3.11",
            "libstdc++6",
        )
        for package in (folder / "cache" / "archives").glob("*.deb"):
            _run("dpkg-deb", "-x", package, root)
        # Both engines crash if they see the host's x86 description.
        (root / "proc" / "cpuinfo").write_text("".join(map(CORE.format, range(os.cpu_count()))))
    return root


def install_for_arm(site, *requirements):
    """Install from wheels alone, as a Pi without a compiler must."""
    options = [
        "--only-binary=:all:",
        "--python-version=3.11",
        *(f"--platform={p}" for p in PLATFORMS),
    ]
    _run(
        sys.executable, "-m", "pip", "install", "--quiet", "--target", site, *options, *requirements
    )


def arm_python(qemu, root, site, *arguments):
    """Run Python on just the packages in `site`; return what it printed."""
    command = [
        qemu,
        "-cpu",
        "cortex-a53",
        "-L",
        root,
        root / "usr/bin/python3.11",
        "-P",
        *map(str, arguments),
    ]
    environment = os.environ | {"PYTHONPATH": str(site), "PYTHONHOME": str(root / "usr")}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout
