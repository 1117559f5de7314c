"""An SSH server for the one connection on its stdin: ssh_server.py HOST_KEY AUTHORIZED_KEYS.

OpenSSH's own cannot run a command for an account whose shell is nologin, as the tests' account may be.
"""

import asyncio
import socket
import sys
from asyncio.subprocess import PIPE

import asyncssh


async def run(session):
    child = await asyncio.create_subprocess_shell(session.command, stdin=PIPE, stdout=PIPE)
    await session.redirect(stdin=child.stdin)
    while data := await child.stdout.read(65536):
        session.stdout.write(data)
    session.exit(await child.wait())


async def main(host_key, authorized_keys):
    connection = await asyncssh.run_server(
        socket.socket(fileno=0),
        server_host_keys=[host_key],
        authorized_client_keys=authorized_keys,
        process_factory=run,
        encoding=None,
        gss_host=None,
    )
    await connection.wait_closed()


asyncio.run(main(*sys.argv[1:]))
