//go:build linux

package shm

import (
	"errors"
	"io"

	"golang.org/x/sys/unix"
)

// maxDescriptors is the most that a packet carries.
const maxDescriptors = 3

var errDescriptors = errors.New("the peer's descriptors did not all arrive; this process may be at its limit of open files (ulimit -n)")

// descriptors are those that came with a packet, and are the receiver's to close.
type descriptors []int

func (d descriptors) close() {
	for _, fd := range d {
		closeFD(fd)
	}
}

// take moves one out of the list.
func (d descriptors) take(i int) int {
	fd := d[i]
	d[i] = -1
	return fd
}

func closeFD(fd int) {
	if fd >= 0 {
		_ = unix.Close(fd)
	}
}

// sendPacket never blocks.
func sendPacket(socket int, b []byte, fds ...int) error { return sendPacketAs(nil, socket, b, fds...) }

// sendPacketAs adds this process's credentials, unless they are nil, for the kernel to vouch for.
func sendPacketAs(own *unix.Ucred, socket int, b []byte, fds ...int) error {
	var control []byte
	if own != nil {
		control = unix.UnixCredentials(own)
	}
	if len(fds) > 0 {
		control = append(control, unix.UnixRights(fds...)...)
	}
	return unix.Sendmsg(socket, b, control, nil, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL)
}

// receivePacket never blocks. With errDescriptors it returns the packet too. It fills in sender, unless that is nil,
// if the socket asks for credentials.
func receivePacket(socket int, b []byte, sender *unix.Ucred) ([]byte, descriptors, error) {
	room := unix.CmsgSpace(4 * maxDescriptors)
	if sender != nil {
		room += unix.CmsgSpace(unix.SizeofUcred)
	}
	control := make([]byte, room)
	n, controlLen, flags, _, err := unix.Recvmsg(socket, b, control, unix.MSG_DONTWAIT|unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return nil, nil, err
	}
	var fds descriptors
	messages, _ := unix.ParseSocketControlMessage(control[:controlLen])
	for i := range messages {
		if shown, err := unix.ParseUnixCredentials(&messages[i]); err == nil && sender != nil {
			*sender = *shown
		}
		rights, _ := unix.ParseUnixRights(&messages[i])
		fds = append(fds, rights...)
	}
	switch {
	case n == 0:
		fds.close()
		return nil, nil, io.EOF
	case flags&unix.MSG_CTRUNC != 0:
		fds.close()
		return b[:n], nil, errDescriptors
	}
	return b[:n], fds, nil
}
