"""Secrets that a command can use and never see.

A command gets a stand-in. The real value stays in pathguard's process, in the command's `Wallet`. For a
secret's hosts alone the proxy ends TLS, with a certificate from pathguard's own authority, and swaps the two:
in a request's headers on the way out, and anywhere in a reply on the way back.
"""
