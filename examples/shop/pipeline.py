"""A small input pipeline that fails as written. `graphsafe fix` makes it run."""

import tensorflow as tf

from features import mask_account, standardise


def prepare(order):
    return mask_account(order["account"]), standardise(order["prices"])


@tf.function
def spreads(baskets):
    return [tf.reduce_max(basket) - tf.reduce_min(basket) for basket in baskets]


def main():
    orders = {
        "account": tf.constant([7, 13], tf.int64),
        "prices": [[1.0, 2.0, 6.0], [4.0, 4.0, 7.0]],
    }
    dataset = tf.data.Dataset.from_tensor_slices(orders).map(prepare).batch(2)
    for accounts, baskets in dataset:
        tf.print(accounts, spreads(baskets))


if __name__ == "__main__":
    main()
