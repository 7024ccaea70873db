---
apiVersion: v1alpha1
kind: LinkAliasConfig
name: lan
selector:
  match: link.driver == "virtio_net"
---
# Any link document turns the default DHCP client off.
apiVersion: v1alpha1
kind: DHCPv4Config
name: lan
