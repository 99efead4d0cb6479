"""Boot Debian's kernel in QEMU on this machine's own files, to run real BlueZ without a radio."""

import shlex
import shutil
import subprocess
import sys

# The crypto modules must come in this order, or the kernel's self-tests fail.
MODULES = """virtio_ring virtio virtio_pci_modern_dev virtio_pci_legacy_dev virtio_pci netfs fscache 9pnet
9pnet_virtio 9p sha3_generic sha512_generic ctr cmac ecb jitterentropy_rng drbg af_alg algif_hash
algif_skcipher crc16 ecc rfkill ecdh_generic bluetooth hci_vhci"""

INIT = """#!/busybox sh
for module in {modules}; do /busybox insmod /$module.ko; done
/busybox mkdir /host
/busybox mount -t 9p -o trans=virtio,version=9p2000.L,msize=512000,cache=loose,ro host /host
/busybox mount -t proc proc /host/proc
/busybox mount -t sysfs sys /host/sys
/busybox mount -t devtmpfs dev /host/dev
for folder in run var/lib; do /busybox mount -t tmpfs tmp /host/$folder; done
/busybox chroot /host /bin/sh -c {command}
/busybox poweroff -f
"""


def _debian_kernel(folder):
    if not list(folder.glob("boot/vmlinuz*")):
        folder.mkdir(parents=True, exist_ok=True)
        depends = subprocess.check_output(["apt-cache", "depends", "linux-image-amd64"], text=True)
        name = depends.partition("Depends:")[2].split()[0]
        subprocess.run(["apt-get", "download", name], cwd=folder, check=True, capture_output=True)
        subprocess.run(["dpkg-deb", "-x", next(folder.glob("*.deb")), folder], check=True)
    return next(folder.glob("boot/vmlinuz*"))


def run_in_guest(program, script, cache, scratch, timeout_s):
    """Run a Python script in the guest, which has no network; return the console's text."""
    kernel = _debian_kernel(cache)
    root = scratch / "initramfs"
    root.mkdir()
    shutil.copy(program("busybox"), root / "busybox")
    files = {path.stem: path for path in cache.glob("lib/modules/**/*.ko")}
    modules = [name for name in MODULES.split() if name in files]
    for name in modules:
        shutil.copy(files[name], root)
    command = shlex.join(
        [sys.executable, "-u", str(script), program("dbus-daemon"), program("bluetoothd")]
    )
    (root / "init").write_text(INIT.format(modules=" ".join(modules), command=shlex.quote(command)))
    (root / "init").chmod(0o755)
    names = "\n".join(path.name for path in root.iterdir()).encode()
    archive = subprocess.run(
        [program("cpio"), "-o", "-H", "newc"], input=names, cwd=root, capture_output=True
    )
    (scratch / "initrd").write_bytes(archive.stdout)
    options = "-accel tcg -cpu max -m 1024 -nic none -nographic -no-reboot"
    share = "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap"
    boot = [
        "-kernel",
        kernel,
        "-initrd",
        scratch / "initrd",
        "-append",
        "console=ttyS0 quiet panic=-1",
    ]
    qemu = [program("qemu-system-x86_64"), *options.split(), "-virtfs", share, *boot]
    done = subprocess.run(qemu, stdin=subprocess.DEVNULL, capture_output=True, timeout=timeout_s)
    return (done.stdout + done.stderr).decode(errors="replace")
