"""instructor, in its default mode, which names a function. The model must be one that calls tools."""

import os

import instructor
from openai import OpenAI
from pydantic import BaseModel

client = instructor.from_openai(
    OpenAI(
        base_url=os.getenv("CREDENCE_URL", "http://127.0.0.1:8000/v1"),
        api_key=os.getenv("CREDENCE_API_KEY", "unused"),
    )
)


class Person(BaseModel):
    name: str
    age: int


request = {
    "model": os.getenv("CREDENCE_MODEL", "ibm-granite/granite-4.0-350m"),
    "messages": [{"role": "user", "content": "Extract: Ada is 36 years old."}],
    "response_model": Person,
    "temperature": 0,
}

person, completion = client.create_with_completion(**request)
print("create:", person.name, person.age, completion.choices[0].confidence["score"])

*_, person = client.create_partial(**request)
print("stream:", person.name, person.age)
