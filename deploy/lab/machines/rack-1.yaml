# Hardware, as `slowhound machines add root@rack-1.example.org` begins its file. It is rebooted, and
# its listed disk overwritten, only once a tree or a command names it.
kind: ssh
host: root@rack-1.example.org
nr_cpu: 64
nr_node: 2
memory: 256G
kernel_cmdline_hw: console=ttyS1,115200
drivers: [i40e, nvme]
build:
  config: defconfig
ssd_partitions: [/dev/disk/by-id/nvme-EXAMPLE_1234]
console: ipmitool -I lanplus -H rack-1-bmc.example.org -U lab -E sol activate
power: {ipmi: rack-1-bmc.example.org, user: lab, password_file: secrets/bmc}
