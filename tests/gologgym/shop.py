"""A small domain with actions of none, one and two arguments. A slot is both larger and smaller than its readers."""

from fastenv.golog import GologAction, GologState


def value(state, name):
    return state.fluents[name].value


def can_pay(state, coin):
    return value(state, "paid") + coin <= 6


def pay(state, coin):
    state.fluents["paid"].set_value(value(state, "paid") + coin)


def can_buy(state, item, count):
    return not value(state, f"has({item})") and value(state, "paid") >= count


def buy(state, item, count):
    state.fluents[f"has({item})"].set_value(True)
    state.fluents["paid"].set_value(value(state, "paid") - count)


def is_open(state):
    return True


def refund(state):
    state.fluents["paid"].set_value(0)


def has_both(state):
    return value(state, "has(tea)") and value(state, "has(jam)")


def is_full(state):
    return value(state, "paid") == 6


def shop(**more):
    state = GologState()
    state.add_symbol("item", ["tea", "jam"])
    state.add_fluent("paid", range(7), 0)
    for item in state.symbols["item"]:
        state.add_fluent(f"has({item})", [False, True], False)
    actions = [
        GologAction("pay", can_pay, pay, [[1, 2, 3]]),
        GologAction("buy", can_buy, buy, ["item", [1, 2, 3, 4]]),
        GologAction("refund", is_open, refund, []),
    ]
    return {"initial_state": state, "goal_function": has_both, "actions": actions, "terminal_condition": is_full} | more
