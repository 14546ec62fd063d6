package fault

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
)

// cause is an error number, from one system call or, if that is "", from any.
type cause struct {
	call  string
	errno syscall.Errno
}

var remedies = map[cause]string{
	{"", syscall.EMFILE}:               "this process is out of file descriptors; raise ulimit -n",
	{"", syscall.ENFILE}:               "the system is out of file descriptors; raise fs.file-max",
	{"", syscall.ENOBUFS}:              "the kernel is out of socket memory, or of neighbour entries; see net.ipv4.tcp_mem and net.ipv4.neigh.default.gc_thresh3",
	{"", syscall.EAFNOSUPPORT}:         "this host or its sandbox has that address family switched off",
	{"", syscall.EADDRINUSE}:           "another endpoint or program has that address; choose another port, or port 0 for a free one",
	{"", syscall.EADDRNOTAVAIL}:        "the address is not this host's",
	{"connect", syscall.EADDRNOTAVAIL}: "local ports have run out, or this host has no address of that family; see net.ipv4.ip_local_port_range",
	{"", syscall.ECONNREFUSED}:         "nothing listens there",
	{"", syscall.ETIMEDOUT}:            "nothing has answered; a firewall may drop the packets, or the host is down",
	{"", syscall.ENETUNREACH}:          "this host has no route there",
	{"", syscall.EHOSTUNREACH}:         "the host is down, or a firewall rejects the packets",
	{"connect", syscall.EPERM}:         "this host's firewall or sandbox forbids it",
	{"connect", syscall.EACCES}:        "a route or a security policy of this host forbids it",
	{"bind", syscall.EACCES}:           "a port below net.ipv4.ip_unprivileged_port_start needs CAP_NET_BIND_SERVICE, or a security policy forbids it",
}

// Remedy adds to the error of a system call what can be done about it, if that is known.
func Remedy(err error) error {
	var c cause
	if call := (*os.SyscallError)(nil); errors.As(err, &call) {
		c.call = call.Syscall
	}
	errors.As(err, &c.errno)
	if remedy := cmp.Or(remedies[c], remedies[cause{"", c.errno}]); remedy != "" && !strings.Contains(err.Error(), remedy) {
		return fmt.Errorf("%w (%s)", err, remedy)
	}
	return err
}

// IsShortage reports whether this host has run out of something that any socket needs.
func IsShortage(err error) bool {
	return isAny(err, syscall.EMFILE, syscall.ENFILE, syscall.ENOBUFS, syscall.ENOMEM)
}
