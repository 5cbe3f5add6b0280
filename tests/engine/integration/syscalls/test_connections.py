"""Only an address outside the tree is a connection."""

import socket

from support.syscalls.watched import Watched, on_linux, python

pytestmark = on_linux


def test_its_own_sockets_and_the_kernels_are_no_connection(folder):
    script = """
        import pwd
        from socket import *

        for family, address in [(AF_INET, ("127.0.0.1", 0)), (AF_UNIX, "own"), (AF_UNIX, f"\\0own-{os.getpid()}")]:
            server = socket(family)
            server.bind(address), server.listen()
            if not os.fork():
                socket(family).connect(server.getsockname())
                os._exit(0)
            assert os.wait()[1] == 0

        with create_server(("127.0.0.1", 0)) as server:
            create_connection(("localhost", server.getsockname()[1]))

        server, client = socket(type=SOCK_DGRAM), socket(type=SOCK_DGRAM)
        server.bind(("127.0.0.1", 0))
        client.sendto(b"ping", server.getsockname())
        server.sendmsg([b"pong"], [], 0, server.recvfrom(4)[1])

        with socket() as spare:
            spare.bind(("127.0.0.1", 0))
            late = spare.getsockname()
        assert socket().connect_ex(late)
        create_server(late)

        left, right = socketpair()
        left.sendmsg([b"no address"])
        if_nameindex(), pwd.getpwuid(0)
        assert socket(AF_UNIX).connect_ex("absent")
        """

    watched = Watched(folder, python(script))

    assert (watched.uses, watched.connections) == (["write own", "probe own", "probe absent"], [])


def test_each_way_of_reaching_another_process_is_a_connection(folder):
    tcp, closed, unix = socket.create_server(("127.0.0.1", 0)), socket.socket(), socket.socket(socket.AF_UNIX)
    first, second, abstract = *(socket.socket(type=socket.SOCK_DGRAM) for _ in "12"), socket.socket(socket.AF_UNIX)
    with tcp, closed, unix, first, second, abstract:
        for each in (closed, first, second):
            each.bind(("127.0.0.1", 0))
        for each, name in ((unix, f"{folder}/theirs"), (abstract, f"\0{folder}")):
            each.bind(name)
            each.listen()
        addresses = [each.getsockname() for each in (tcp, closed, first, second)]
        script = f"""
            from socket import *

            tcp, closed, first, second = {addresses}
            same_port = create_server(("127.0.0.2", tcp[1]))
            create_connection(same_port.getsockname())
            create_connection(tcp)
            assert socket().connect_ex(closed)
            socket(type=SOCK_DGRAM).sendto(b"x", first)
            socket(type=SOCK_DGRAM).sendmsg([b"x"], [], 0, second)
            socket(AF_UNIX).connect("theirs")
            socket(AF_UNIX).connect("\\0" + os.getcwd())
            """

        watched = Watched(folder, python(script))

    assert watched.code == 0
    assert watched.connections == [*(f"{host}:{port}" for host, port in addresses), f"{folder}/theirs", f"@{folder}"]
