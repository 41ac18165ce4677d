package netlab

import (
	"net/netip"
	"slices"
	"strings"
)

// family is an IP version, by the name that nft(8) gives its header.
type family string

const (
	ipv4 family = "ip"
	ipv6 family = "ip6"
)

// familyOf takes an address or a CIDR block.
func familyOf(address string) family {
	if strings.Contains(address, ":") {
		return ipv6
	}
	return ipv4
}

// keep returns the addresses or blocks of this family, without empty ones.
func (f family) keep(addresses ...string) (kept []string) {
	for _, address := range addresses {
		if address != "" && familyOf(address) == f {
			kept = append(kept, address)
		}
	}
	return kept
}

// match is the start of an nft rule for this family alone.
func (f family) match() string {
	if f == ipv6 {
		return "meta nfproto ipv6 "
	}
	return "meta nfproto ipv4 "
}

// everywhere is the destination of a default route.
func (f family) everywhere() string {
	if f == ipv6 {
		return "::/0"
	}
	return "0.0.0.0/0"
}

// covers reports whether any of the CIDR blocks contains the address.
func covers(blocks []string, ip string) bool {
	return slices.ContainsFunc(blocks, func(block string) bool {
		return netip.MustParsePrefix(block).Contains(netip.MustParseAddr(ip))
	})
}
