import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { Token } from "./token.mjs";

const cases = JSON.parse(readFileSync(new URL("cases.json", import.meta.url)));

for (const { name, minted, sent, refusal, left } of cases) {
  test(name, () => {
    const token = new Token();
    token.mint("seller", minted);
    const send = () => token.transfer("seller", "buyer", sent);

    if (refusal) assert.throws(send, new RegExp(refusal));
    else send();

    assert.deepEqual([token.balance("seller"), token.balance("buyer")], [left, minted - left]);
  });
}
