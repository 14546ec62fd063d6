//go:build !unix

package group

import (
	"errors"
	"net"
)

func inheritedConn(int) (net.Conn, error) { return nil, errors.ErrUnsupported }
