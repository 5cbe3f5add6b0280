// The ledger's rules for one item, as a JavaScript client applies them.
export class Token {
  #balances = new Map();

  balance(owner) {
    return this.#balances.get(owner) ?? 0;
  }

  mint(owner, amount) {
    if (amount <= 0) throw new RangeError("an amount must be positive");
    this.#balances.set(owner, this.balance(owner) + amount);
  }

  transfer(sender, receiver, amount) {
    if (this.balance(sender) < amount) throw new RangeError(`${sender} has too little`);
    this.mint(receiver, amount);
    this.#balances.set(sender, this.balance(sender) - amount);
  }
}
