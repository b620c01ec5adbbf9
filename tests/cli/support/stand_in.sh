#!/bin/sh
# Makes, in the current directory, the disks of a machine that GRUB boots into a small system with an
# SSH server. $1 is a distribution's kernel, whose network and disk drivers are modules. For arm64, $2 is
# a directory with that architecture's packages, and UEFI starts GRUB from the directory `esp`.
set -eu
PATH=$PATH:/usr/sbin:/sbin
release=$(ls "$1.modules")
mkdir -p home/bin home/etc/dropbear home/root/.ssh home/lib/firmware/card "home/lib/modules/$release" boot/grub

if [ -n "${2-}" ]; then
    console=ttyAMA0
    find "$2/" -type f '(' -name busybox -o -name dropbear -o -name grub-editenv -o -name kexec ')' -path '*bin/*' -exec cp {} home/bin/ ';'
    find "$2"/lib/aarch64-linux-gnu "$2"/usr/lib/aarch64-linux-gnu -maxdepth 1 -name '*.so.*' -exec cp -P {} home/lib/ ';'
else
    console=ttyS0
    cp /bin/busybox home/bin/
    for program in dropbear grub-editenv; do
        cp "$(command -v $program)" home/bin/
        ldd "home/bin/$program" | grep -o '/[^ ]*' | xargs cp --parents -t home
    done
fi
modules="virtio_ring virtio virtio_pci_legacy_dev virtio_pci_modern_dev virtio_pci virtio_blk failover net_failover virtio_net"
for module in $modules; do
    find "$1.modules" -name "$module.ko*" -exec cp {} "home/lib/modules/$release/" ';'
done
ssh-keygen -q -t ed25519 -N '' -f key
cp key.pub home/root/.ssh/authorized_keys
dropbearkey -t ed25519 -f home/etc/dropbear/dropbear_ed25519_host_key 2>/dev/null | grep '^ssh-' >host_key.pub
echo 'root:x:0:0::/root:/bin/sh' >home/etc/passwd
echo 4711 | xz --check=crc32 >home/lib/firmware/card/number.bin.xz
cat >home/init <<END
#!/bin/busybox sh
/bin/busybox --install -s /bin
mkdir -p /proc /sys /dev /boot
mount -t proc proc /proc; mount -t sysfs sysfs /sys; mount -t devtmpfs dev /dev
mount -t securityfs security /sys/kernel/security
for module in $modules; do insmod /lib/modules/$release/\$module.ko*; done
mkdir -p /dev/disk/by-id
for disk in /sys/block/vd*; do ln -s /dev/\${disk##*/} /dev/disk/by-id/virtio-\$(cat \$disk/serial); done
mount -t ext4 /dev/vda1 /boot
ip address add 10.0.2.77/24 dev eth0; ip link set eth0 up; ip route add default via 10.0.2.2
exec dropbear -F -E -s
END
chmod 755 home/init
chmod -R go-w home
(cd home && find . | cpio --quiet -o -H newc -R 0:0) >boot/initrd

cp "$1" "boot/vmlinuz-$release"
cp "$1.config" "boot/config-$release"
grub-editenv boot/grub/grubenv create
cat >boot/grub/grub.cfg <<END
load_env
set timeout=0
if [ "\$next_entry" ]; then set default="\$next_entry"; set next_entry=; save_env next_entry; fi
menuentry home { linux /vmlinuz-$release console=$console quiet cryptomgr.notests; initrd /initrd; }
if [ -f \$prefix/custom.cfg ]; then source \$prefix/custom.cfg; fi
END
parts="part_msdos ext2 linux normal loadenv test configfile"
# shellcheck disable=SC2016,SC2086
if [ -n "${2-}" ]; then
    mkdir -p esp/EFI/BOOT
    printf '%s\n' 'search.file /grub/grub.cfg root' 'set prefix=($root)/grub' >early.cfg
    grub-mkimage -O arm64-efi -d "$2/usr/lib/grub/arm64-efi" -o esp/EFI/BOOT/BOOTAA64.EFI -c early.cfg -p /grub search_fs_file $parts
    printf '\125\252' | dd of=system.img bs=1 seek=510 status=none
else
    grub-mkimage -O i386-pc -o core.img -p '(hd0,msdos1)/grub' biosdisk $parts
    cat /usr/lib/grub/i386-pc/boot.img core.img >system.img
fi
# One partition, from 1 MiB on, of 255 MiB.
printf '\200\0\0\0\203\0\0\0\0\010\0\0\0\370\007\0' | dd of=system.img bs=1 seek=446 conv=notrunc status=none
head -c 48 /dev/zero | dd of=system.img bs=1 seek=462 conv=notrunc status=none
truncate -s 256M system.img
mke2fs -q -F -t ext4 -E offset=1048576,nodiscard -d boot system.img 255M
truncate -s 512M scratch.img bystander.img

# As ipmi_sim calls it. Off is a guest that stands still, and on resets it.
cat >switch <<END
#!/bin/sh
tell() { printf '%s\n' "\$@" | socat -t 1 - 'UNIX-CONNECT:$PWD/monitor'; }
case "\$*" in
*'get power') tell 'info status' | grep -q running && echo power:1 || echo power:0 ;;
*'set power 0') echo off >>'$PWD/switched'; tell stop >/dev/null ;;
*'set power 1') echo on >>'$PWD/switched'; tell system_reset cont >/dev/null ;;
esac
END
chmod 755 switch
