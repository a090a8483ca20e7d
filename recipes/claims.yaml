# Pay for every claim that the default verifier can judge: any object, colours, counts, actions, positions and text.
reward_funcs: [claims]
total_episodes: 2048
