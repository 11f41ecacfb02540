import assert from "node:assert";
import test from "node:test";
import { total } from "./total.js";

test("total", () => assert.equal(total(2, 3), 5));
