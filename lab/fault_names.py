"""The faults of the machines, apart from their effects so that `lab --help` stays quick."""

MACHINE_FAULTS = {
    "down": "the machine loses power",
    "up": "it is switched on again",
    "wipe": "its system disk is erased, and it boots its ISO into maintenance mode",
    "clear": "its lasting faults end",
    "fallback": "its next upgrade returns on the old slot",
    "slow-reboot": "its reboots take VALUE seconds (20)",
    "lose-bootstrap-reply": "its next bootstrap is accepted, and the reply is lost",
    "late-api": "after a bootstrap, the Kubernetes API comes up VALUE seconds late (15)",
    "etcd-unhealthy": "its etcd member stops answering",
    "etcd-alarm": "its etcd member raises the NOSPACE alarm",
    "swap-address": "it trades DHCP leases with the host VALUE",
    "dhcp": "it gets another DHCP lease, which is printed",
    "iso-extension": "it booted an ISO whose schematic has the extension VALUE",
    "user-volume": "/dev/sda holds the user volume VALUE (data)",
    "second-disk": "it gains /dev/sdc, a twin of /dev/sda",
    "unmounted": "its user volumes fail to mount",
}
