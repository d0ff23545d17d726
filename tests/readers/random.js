// Random numbers that are the same on every run.

export class Random {
  #state;

  /** @param {number} seed */
  constructor(seed) {
    this.#state = seed;
  }

  /** From 0 up to 1: the high bits of a linear congruential generator. */
  share() {
    this.#state = (Math.imul(this.#state, 1664525) + 1013904223) >>> 0;
    return this.#state / 2 ** 32;
  }

  /** @template Item @param {ArrayLike<Item>} items */
  pick(items) {
    return items[Math.floor(this.share() * items.length)];
  }
}
