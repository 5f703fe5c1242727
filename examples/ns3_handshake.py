"""A policy trained in the Numba machine opens and closes a connection to ns-3's TCP stack.

python examples/ns3_handshake.py [handshake.pcap]
"""

import sys

import fastenv


def main(pcap="handshake.pcap", seed=1):
    model = fastenv.tcp.model("client")
    policy = fastenv.tabular.train(model, "q_learning", envs=4096, alpha_decay=0.985, seed=0).policy[0]

    with fastenv.ns3.Env("handshake", settings={"pcap": pcap}, max_episode_steps=100) as env:
        state, info = env.reset(seed=seed)
        print(f"{'client':24}{'sends':9}{'reward':>6}  then the server's socket is")
        ended = False
        while not ended:
            action, before = policy[state], model.row_names[state]
            state, reward, terminated, truncated, info = env.step(action)
            print(f"{before:24}{model.action_names[action]:9}{reward:6.0f}  {info['info'].split()[-1]}")
            ended = terminated or truncated
    print(f"The server went through {info['info']}. The packets are in {pcap}.")


if __name__ == "__main__":
    main(*sys.argv[1:2])
