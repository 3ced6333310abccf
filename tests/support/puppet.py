"""A runtime whose logits a test decides, under the real scheduler, grammar and sampler."""

import time

import numpy as np

from ferrule.engine.vocabulary import Vocabulary


class Puppet:
    """`policy(said)` gives logits, where `said` is the bytes after the last `opening`."""

    slots, batch_rows, cuttable = 32, 512, True
    attention_share = 0

    def __init__(self, path, opening=b"<|im_start|>assistant\n"):
        self.vocabulary = Vocabulary(str(path))
        self.pieces = self.vocabulary.pieces
        self._opening = opening
        self._memory = {}
        self.reset()

    def reset(self):
        self.says("Hello")
        self.delay = 0
        self.batches = []
        self.prompt = ""

    def says(self, text):
        """Write this text as far as allowed, and end. Off it, rejoin it or close what is open."""
        script = text.encode()

        def policy(said):
            logits = self.closing()
            common = next((n for n in range(len(said), 0, -1) if said[-n:] in script), 0)
            at = script.index(said[len(said) - common :]) + common
            for token, piece in enumerate(self.pieces):
                if piece and script.startswith(piece, at):
                    logits[token] = 100 + 20 * len(piece)
            return logits

        self.policy = policy

    def prefers(self, wanted):
        """Always favour the tokens whose bytes `wanted` accepts."""
        favour = np.array([100 * bool(wanted(piece)) for piece in self.pieces], np.float32)
        self.policy = lambda said: self.closing() + favour

    def closing(self):
        logits = np.zeros(len(self.pieces), np.float32)
        logits[self.vocabulary.eos] = 60
        for rank, piece in enumerate([b'"', b"}", b"]", b",", b":", b"1"]):
            logits[self.pieces.index(piece)] = 40 - rank
        return logits

    def decode(self, spans):
        time.sleep(self.delay)
        self.batches.append(spans)
        logits = []
        for span in spans:
            memory = self._memory.setdefault(span.slot, [])
            assert span.position == len(memory)
            memory += span.tokens
            logits.append([])
            for place in span.outputs:
                text = b"".join(self.pieces[t] for t in memory[: span.position + place + 1])
                prompt, _, said = text.rpartition(self._opening)
                self.prompt = prompt.decode()
                logits[-1].append(self.policy(said))
        return logits

    def time_pass(self, rows):
        return 0.7 + 0.3 * rows

    def share(self, source, target, length):
        self._memory[target] = self._memory[source][:length]

    def cut(self, slot, length):
        del self._memory.setdefault(slot, [])[length:]

    def close(self):
        self._memory.clear()
