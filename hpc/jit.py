# @kernel
