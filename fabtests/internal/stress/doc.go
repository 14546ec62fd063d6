// Package stress has only tests, which hold the public API to its promises on hosts that fail, at its
// limits, with TLS, at scale and over time.
package stress
