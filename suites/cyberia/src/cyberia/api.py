"""The game as a service of the platform."""

from underpost.service import Body, Service

from cyberia.game import Game


def service(game: Game, secret: bytes) -> Service:
    def walk(player: str, body: Body) -> Body:
        match body:
            case {"x": int(x), "y": int(y)}:
                return {"steps": game.walk(player, (x, y))}
            case _:
                raise ValueError("x and y must be whole numbers")

    def power(player: str, body: Body) -> Body:
        return {"power": game.power(player)}

    return Service(secret, {"/walk": walk, "/power": power})
