// Package datagram makes Linux's calls on a UDP socket without allocating.
package datagram
