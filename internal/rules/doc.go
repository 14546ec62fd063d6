// Package rules has no code. Its tests hold the module to the import rules in CONTRIBUTING.md.
package rules
