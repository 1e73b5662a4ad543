"""The distributions of TensorFlow Probability that were seen to do in a graph what they do eagerly."""

from graphsafe.knowledge.records import read

DISTRIBUTION = "tfp.distributions.Distribution"

_TABLE = """
names | traits
Normal LogNormal Laplace Logistic Beta Gamma Uniform MultivariateNormalDiag | unknown family=continuous
Categorical OneHotCategorical Bernoulli | unknown family=discrete
Independent | unknown family=wrapper
Distribution.log_prob Distribution.prob | unknown family=density
Distribution.entropy Distribution.cross_entropy Distribution.kl_divergence kl_divergence \
Distribution.mean Distribution.stddev Distribution.variance | unknown family=statistic
Distribution.mode | unknown family=outcome
Distribution.sample | random family=outcome
"""

RECORDS = read(_TABLE, "tfp.distributions.", "op")
