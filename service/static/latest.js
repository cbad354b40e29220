// Keeps a slow earlier answer from overwriting a later one.

export class Latest {
  #turn = 0;

  cancel() {
    this.#turn += 1;
  }

  /** Shows the work's result or its failure, unless another run or `cancel` came since. */
  async run(work, show, fail) {
    const turn = ++this.#turn;
    try {
      const result = await work();
      if (turn === this.#turn) show(result);
    } catch (error) {
      if (turn === this.#turn) fail(error);
    }
  }
}
